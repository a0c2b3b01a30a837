version: "3.8"
services:
  shop:
    image: nginx:1.27
    ports:
      - "8080:80"
    mem_limit: 128m
