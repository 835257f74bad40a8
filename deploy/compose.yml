# Both sides on one database. Set POSTGRES_PASSWORD (letters and digits) and BRIDGE_SECRET_KEY.
name: timetabler-bridge
services:
  postgres:
    extends: {file: compose.services.yml, service: postgres}
    volumes: ["postgres:/var/lib/postgresql"]

  redis:
    extends: {file: compose.services.yml, service: redis}

  kafka:
    extends: {file: compose.services.yml, service: kafka}
    volumes: ["kafka:/var/lib/kafka/data"]

  bridge:
    extends: {file: compose.services.yml, service: application}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["bridge:/var/lib/timetabler-bridge"]
    environment:
      BRIDGE_DATABASE_URL: postgres://bridge:${POSTGRES_PASSWORD}@postgres/bridge
      BRIDGE_REDIS_URL: redis://redis/0
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}
      redis: {condition: service_started}

volumes:
  postgres:
  kafka:
  bridge:
