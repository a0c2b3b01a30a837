services:
  main:
    depends_on: [api]
  api:
    image: nginx:1.27
    volumes:
      - ./forecasts:/usr/share/nginx/html
    mem_limit: 128m
