services:
  main:
    environment:
      DATABASE_URL: postgres://postgres@db:5432/postgres
    depends_on:
      db: {condition: service_healthy}
  db:
    image: postgres:16
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - ./orders.sql:/docker-entrypoint-initdb.d/orders.sql
    shm_size: 256m
    mem_limit: 1g
    healthcheck:
      test: [CMD, pg_isready]
      interval: 2s
