FROM python:3.13-slim
COPY . /source
RUN pip install --no-cache-dir '/source[server,postgres,dashboard,cost]' && useradd --create-home agentsan
USER agentsan
WORKDIR /home/agentsan
ENTRYPOINT ["agentsan"]
