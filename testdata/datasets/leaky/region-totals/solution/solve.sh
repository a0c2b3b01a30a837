#!/bin/bash
awk -F, '{ total[$1] += $2 } END { for (region in total) print region "," total[region] }' /app/data/orders.csv | sort > /app/report.csv
