services:
  gateway:
    image: registry.example/net/gateway:2023
    privileged: true
    mem_limit: 256m
