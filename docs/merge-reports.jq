# Combines the report.json of every shard into the report of one run:
#
#   jq -s --argjson shards 3 -f merge-reports.jq shard-*/report.json

# Drops repeats and keeps the order.
def distinct: reduce .[] as $each ([]; if index([$each]) then . else . + [$each] end);

def union(list): [.[] | list // [] | .[]] | unique;

# The whole dataset was looked at only as deeply as every shard was.
def depths: map(.depths // []) | reduce .[] as $each (.[0]; . - (. - $each));

def changes:
  map(.changes) as $all
  | $all
  | {
      added: union(.added),
      removed: union(.removed),
      changed: union(.changed),
      # A finding about the whole run is fixed only if no shard still has it.
      fixed: (
        [.[0].fixed[] | select(.task == null) | select(. as $each | all($all[]; .fixed | index([$each])))]
        + ([.[].fixed[] | select(.task)] | sort_by(.task))
      )
    };

if length != $shards then error("got \(length) reports for \($shards) shards")
elif any(.format != 1) then error("a file is not a report of format 1")
elif ([.[].tasks[].id] | length != (unique | length)) then error("a task is in two reports")
else
  {format: 1, dataset: .[0].dataset}
  + if depths != [] then {depths: depths} else {} end
  + {
    summary: (map(.summary) | reduce (.[] | to_entries[]) as $count ({}; .[$count.key] += $count.value)),
    # Shards repeat these, and one may have more than another.
    findings: (map(.findings) | sort_by(-length) | add | distinct),
    tasks: ([.[].tasks[]] | sort_by(.id))
  }
  + if any(.pins) then {pins: (union(.pins) | sort_by(.reference))} else {} end
  + if all(.changes) then {changes: changes} else {} end
end
