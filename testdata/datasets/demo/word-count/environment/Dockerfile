FROM python:3.13
WORKDIR /app
RUN mkdir /data && echo "the tide comes in at six" > /data/poem.txt
