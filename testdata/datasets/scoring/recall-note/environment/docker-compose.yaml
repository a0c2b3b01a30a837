services:
  memory:
    image: registry.example/tools/memory:1
    mem_limit: 256m
    healthcheck:
      test: [CMD-SHELL, "curl -fs http://localhost:8000/ || exit 1"]
