services:
  main:
    depends_on: [customer]
  customer:
    image: registry.example/sim/customer:2
    environment:
      MODEL: ${CUSTOMER_MODEL:-small}
      GOAL: a refund for order 1042
    volumes:
      - ${HOST_ARTIFACTS_PATH}/chat:/out
    cpus: 1
