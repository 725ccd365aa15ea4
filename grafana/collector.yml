# Takes OTLP over gRPC and HTTP, and passes every span on. Do not sample or trim here: a lost span is a missed race.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
        max_recv_msg_size_mib: 64
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024
  batch:
    # One of agentsan's own spans can approach a megabyte, and a request may have 64.
    send_batch_size: 64
    send_batch_max_size: 64

exporters:
  otlphttp:
    endpoint: http://receiver:4318
    compression: gzip
    headers:
      Authorization: Bearer ${env:AGENTSAN_TOKEN}
    sending_queue:
      queue_size: 10000
    retry_on_failure:
      max_elapsed_time: 0s # Never give up.

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp]
