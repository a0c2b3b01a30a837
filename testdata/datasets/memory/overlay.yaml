services:
  main:
    depends_on:
      memory: {condition: service_healthy}
  memory:
    image: registry.example/tools/memory:1
    environment:
      NAMESPACE: ${MEMORY_NAMESPACE}
    healthcheck:
      test: [CMD, memory, ping]
      interval: 2s
    mem_limit: 512m
