#!/bin/sh
if [ "$(cat /tmp/answer.txt)" = 8443 ]; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
