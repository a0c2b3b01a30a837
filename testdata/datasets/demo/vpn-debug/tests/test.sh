#!/bin/sh
if grep -qi expired /tmp/answer.txt; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
