# POSTGRES_PASSWORD=… SOAPGATE_ADMIN_TOKEN=… docker compose -f deploy/compose.yaml up --build
services:
  soapgate:
    build: ..
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 40s
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    volumes: ["./container:/etc/soapgate:ro"]
    environment:
      SOAPGATE_DATABASE: postgres://soapgate@postgres/soapgate
      SOAPGATE_ADMIN_TOKEN: ${SOAPGATE_ADMIN_TOKEN:?choose a token for the console}
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}
    depends_on:
      postgres: {condition: service_healthy}
  postgres:
    image: postgres:17
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: soapgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for Postgres}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, soapgate]
      interval: 2s
      retries: 30
volumes:
  postgres:
