#!/bin/bash
if diff /tests/expected.csv /app/report.csv | tee /logs/verifier/diff.txt; then
  echo 1
else
  echo 0
fi > /logs/verifier/reward.txt
