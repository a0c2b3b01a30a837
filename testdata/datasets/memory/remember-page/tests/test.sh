#!/bin/sh
if grep -q nginx /tmp/answer.txt; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
