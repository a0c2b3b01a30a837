#!/bin/sh
if [ "$(cat /tmp/answer.txt)" = /cart ]; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
