#!/bin/bash
set -e
grep -qx 41 /tmp/answer.txt
if [ $? -eq 0 ]; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
