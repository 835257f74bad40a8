# The parts that both layouts extend. They are for trying the product in containers: Kafka has no TLS here,
# so the environment is staging. A production site points the same image at its own services.
services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: bridge
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username bridge
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""]

  kafka:
    image: apache/kafka:4.3.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --list
      interval: 10s
      retries: 12

  application:
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    stop_grace_period: 1m
    command: [sh, -c, django-admin migrate --no-input && django-admin create_topics && exec sh /etc/timetabler-bridge/start]
    environment:
      BRIDGE_ENVIRONMENT: staging
      BRIDGE_SECRET_KEY: ${BRIDGE_SECRET_KEY:?}
      BRIDGE_KAFKA_BOOTSTRAP_SERVERS: kafka:9092
      BRIDGE_ALLOWED_HOSTS: localhost,127.0.0.1,timetabler,booking
