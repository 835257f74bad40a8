# Build from the repository's root: docker build -f deploy/Dockerfile -t timetabler-bridge --build-arg COMMIT=$(git rev-parse HEAD) .
FROM python:3.11-slim

COPY . /tmp/source
RUN pip install --no-cache-dir --constraint /tmp/source/requirements.txt /tmp/source \
    && rm -r /tmp/source \
    && useradd --system --create-home --home-dir /var/lib/timetabler-bridge bridge
COPY deploy/supervisor /etc/timetabler-bridge

USER bridge
WORKDIR /var/lib/timetabler-bridge
ARG COMMIT
ENV BRIDGE_ROLE=all \
    BRIDGE_COMMIT=$COMMIT \
    BRIDGE_BIND=0.0.0.0:8000 \
    BRIDGE_STATE=/var/lib/timetabler-bridge \
    BRIDGE_SUPERVISOR_URL=unix:///var/lib/timetabler-bridge/supervisor.sock \
    BRIDGE_PUBLISHER_STOP_FILE=/var/lib/timetabler-bridge/publisher.stopped \
    PROMETHEUS_MULTIPROC_DIR=/var/lib/timetabler-bridge/metrics \
    DJANGO_SETTINGS_MODULE=config.settings
RUN mkdir metrics
EXPOSE 8000
CMD ["sh", "/etc/timetabler-bridge/start"]
