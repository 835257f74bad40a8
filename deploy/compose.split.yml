# Each side on its own database. Set POSTGRES_PASSWORD (letters and digits), BRIDGE_SECRET_KEY and BRIDGE_PEER_TOKEN.
name: timetabler-bridge-split
services:
  timetabler-postgres:
    extends: {file: compose.services.yml, service: postgres}
    volumes: ["timetabler-postgres:/var/lib/postgresql"]

  booking-postgres:
    extends: {file: compose.services.yml, service: postgres}
    volumes: ["booking-postgres:/var/lib/postgresql"]

  redis:
    extends: {file: compose.services.yml, service: redis}

  kafka:
    extends: {file: compose.services.yml, service: kafka}
    volumes: ["kafka:/var/lib/kafka/data"]

  timetabler:
    extends: {file: compose.services.yml, service: application}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["timetabler:/var/lib/timetabler-bridge"]
    environment:
      BRIDGE_ROLE: timetabler
      BRIDGE_PEER_BIND: 0.0.0.0:8100
      BRIDGE_PEER_URL: http://booking:8100
      BRIDGE_PEER_TOKEN: ${BRIDGE_PEER_TOKEN:?}
      BRIDGE_DATABASE_URL: postgres://bridge:${POSTGRES_PASSWORD}@timetabler-postgres/bridge
      BRIDGE_REDIS_URL: redis://redis/0
    depends_on:
      timetabler-postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}
      redis: {condition: service_started}

  booking:
    extends: {file: compose.services.yml, service: application}
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["booking:/var/lib/timetabler-bridge"]
    environment:
      BRIDGE_ROLE: booking
      BRIDGE_PEER_BIND: 0.0.0.0:8100
      BRIDGE_PEER_URL: http://timetabler:8100
      BRIDGE_PEER_TOKEN: ${BRIDGE_PEER_TOKEN:?}
      BRIDGE_DATABASE_URL: postgres://bridge:${POSTGRES_PASSWORD}@booking-postgres/bridge
      BRIDGE_REDIS_URL: redis://redis/1
    depends_on:
      booking-postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}
      redis: {condition: service_started}

volumes:
  timetabler-postgres:
  booking-postgres:
  kafka:
  timetabler:
  booking:
