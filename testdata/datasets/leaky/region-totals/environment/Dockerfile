FROM python:3.13
WORKDIR /app
COPY data /app/data
