# nodepoold on PostgreSQL, on one machine. It has no TLS, so its ports are
# published on loopback only.
name: nodepoold
services:
  nodepoold:
    build: ../..
    command:
      - serve
      - --config=/etc/nodepoold/config.yaml
      - --http-addr=:8080
      - --grpc-addr=:9090
      - --database-url=postgres://nodepoold@postgres/nodepoold?sslmode=disable
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      GKE_KEY: ${GKE_KEY:?set it to the JSON of a service account key}
    volumes:
      - ./config.yaml:/etc/nodepoold/config.yaml:ro
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9090:9090
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: nodepoold
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that first sets up the database has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=nodepoold]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
