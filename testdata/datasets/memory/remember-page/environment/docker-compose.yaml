services:
  site:
    image: nginx:1.27
    mem_limit: 128m
