"""The answers that OTLP/HTTP prescribes, in the content type of the request."""

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped, unused-ignore]
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.responses import Response

from agentsan.server.intake import JSON, PROTOBUF, Intake
from agentsan.server.limits import Refusal

_INVALID_ARGUMENT = 3
#: gRPC's code for each status.
_CODES = {401: 16, 404: 5, 408: 4, 413: 8, 429: 8, 503: 14}
_RETRY = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY}


def accepted(intake: Intake, content_type: str) -> Response:
    answer = ExportTraceServiceResponse()
    if intake.rejected:
        answer.partial_success.rejected_spans, answer.partial_success.error_message = intake.rejected, intake.reason
    return _response(answer, 200, content_type)


def refused(refusal: Refusal, content_type: str) -> Response:
    reason = str(refusal).encode(errors="backslashreplace").decode()
    answer = Status(code=_CODES.get(refusal.status, _INVALID_ARGUMENT), message=reason)
    return _response(answer, refusal.status, content_type)


def _response(message: Message, status: int, content_type: str) -> Response:
    if content_type == PROTOBUF:
        return Response(message.SerializeToString(), status, _HEADERS.get(status), PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, _HEADERS.get(status), JSON)
