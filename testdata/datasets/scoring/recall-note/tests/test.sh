#!/bin/sh
if [ "$(cat /tmp/answer.txt)" = 4711 ]; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
