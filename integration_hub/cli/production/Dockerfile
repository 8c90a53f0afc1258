FROM caddy:2.10 AS proxy
RUN adduser -D -u 10002 proxy && chown -R proxy /data /config
COPY deploy/Caddyfile /etc/caddy/Caddyfile
USER 10002

FROM python:3.14-slim AS hub
ENV PYTHONUNBUFFERED=1
# Add the extras that your databases need, and the packages that your own code does.
COPY deploy/integration_hub-*.whl /wheel/
RUN pip install --no-cache-dir "$(echo /wheel/*.whl)[celery]"
# Only the two volumes are writable, so nothing is written to where the next container would lack it.
RUN useradd --create-home --uid 10001 hub && install -d -o hub /shared /project/.ihub
WORKDIR /project
COPY definitions definitions
COPY workspace.yaml deploy/dagster.yaml *.py ./
USER 10001
ENTRYPOINT ["ihub"]
