#!/bin/sh
if grep -q '"satisfied": true' /logs/artifacts/chat/verdict.json; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
