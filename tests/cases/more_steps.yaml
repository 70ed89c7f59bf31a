- name: a filter that is unknown drops a row, unless it is rejected
  contract: "{columns: {n: {type: integer}, code: {pattern: '[A-Z]'}}, steps: [{filter: n > 1, name: large}]}"
  input: "n,code\n2,A\n,A\n,bad\n1,bad\nx,A\n"
  command: run c.yaml in.csv --valid valid.csv --rejected rejected.csv --dropped dropped.csv
  rows: {valid: 1, dropped: 2}
  rejected: {4: code.pattern, 6: n.type}
  contains: {dropped.csv: [large, "n > 1 is unknown: n is null", "n > 1 is false: n is 1"]}
- name: a filter that cannot be worked out rejects
  contract: "{columns: {n: {type: integer}}, steps: [{filter: 10 / n > 2}]}"
  input: "n\n1\n0\n10\n"
  rows: {valid: 1, dropped: 1}
  rejected: {3: filter_1}
  says: [division by zero]
- name: steps after a filter do not see what it dropped
  contract: |
    columns: {k: {unique: true}, n: {type: integer}}
    steps: [{filter: n <> 0}, {derive: {share: 10 / n}}, {check: sum(n) = 2}, {measure: count(*), max: 1}]
  input: "k,n\na,0\na,2\n"
  status: passed
  valid: {n: ["2"]}
- name: derive goes from top to bottom, and replaces in place
  contract: "{columns: {n: {type: integer}}, steps: [{derive: {N: n + 1, twice: n * 2, source: \"'web'\", none: 'null'}}]}"
  input: "n,tag\n1,a\n"
  header: [n, tag, twice, source, none]
  valid: {n: ["2"], twice: ["4"], source: [web], none: [""]}
- name: a derived copy is written, not the bytes that arrived
  contract: "steps: [{derive: {a: upper(a)}}]"
  input: "a,b\nx,y\n"
  valid: {a: [X]}
- name: a failed derive breaks its columns, and other checks still run
  contract: |
    columns: {a: {type: integer}, b: {type: integer}}
    steps: [{derive: {q: a / b, one: "1"}}, {check: q > 100}, {check: one = 2}, {check: a > 5}]
  input: "a,b\n1,0\nx,0\n"
  exit: 1
  rejected: {2: derive_1 check_4, 3: a.type check_3}
- name: rejects hold the values that arrived, under the new names
  contract: "{columns: {a: {type: integer, max: 5}}, steps: [{derive: {a: a + 1}}, {rename: {a: b, b: a}}]}"
  input: "a,b\n1,x\n9,y\n"
  header: [b, a]
  valid: {b: ["2"], a: [x]}
  rejects_hold: {b: ["9"], a: [y]}
- name: a rename onto a dropped column loses no value of a reject
  contract: "{columns: {a: {unique: true}}, steps: [{drop: b}, {rename: {a: b}}]}"
  input: "a,b\n1,x\n1,y\n"
  valid: {b: ["1"]}
  rejects_hold: {a: ["1"], b: [y]}
- name: a rename may not clash
  contract: "steps: [{rename: {a: B}}]"
  input: "a,b\n1,2\n"
  exit: 2
  says: [two columns would be called B]
- name: select orders the columns
  contract: "steps: [{select: [C, a]}]"
  input: "a,b,c\n1,2,3\n"
  header: [c, a]
  valid: {c: ["3"], a: ["1"]}
- name: all the mistakes in steps are told at once
  contract: |
    tables: {t: t.csv}
    steps:
      - select: [amount, day]
      - drop: [amuont]
      - lookup: {table: t, by: day, take: [rate], where: nosuch(rate), order_by: rate}
      - derive: {a: dya, b: rate}
      - unique: {by: day, remember: always}
      - {measure: amount, change_above: lots}
      - distribution: {column: day, like: t, max_distance: 2}
  input: "amount,day\n1,2\n"
  exit: 2
  says: [did you mean amount, no function nosuch, did you mean day, expected forever, inside an aggregate, "not 'lots'", from 0 to 1]
  never_says: [no column rate]
- name: empty columns are those with no value in a valid row
  contract: "{columns: {n: {type: integer}}, steps: [{drop_empty_columns: true}]}"
  input: "n,empty,rare,lost\n1,,,\n2,,r,\nx,,,l\n"
  header: [n, rare]
- name: a lookup narrows, orders, and skips rows outside its when
  contract: |
    tables: {t: {from: t.csv, columns: {version: {type: integer}}}}
    steps:
      - lookup: {table: t, by: k, take: {tier: v}, where: v <> 'void', order_by: version desc}
        when: kind = 'member'
  files: {t.csv: "k,version,v\na,9,old\na,10,new\na,11,void\nb,1,void\na,,undated\n"}
  input: "k,kind\na,member\na,guest\nb,member\n,member\n"
  valid: {tier: [new, ""]}
  rejected: {4: lookup_1, 5: lookup_1}
  says: [k 'b' is not in t where v <> 'void', k null is not in t]
- name: a lookup that only flags gives nulls, which later steps see
  contract: |
    tables: {t: t.csv}
    steps:
      - {lookup: {table: t, by: k, take: v}, action: flag, name: known}
      - derive: {v: "coalesce(v, 'none')"}
  files: {t.csv: "k,v\na,1\nb,1\nb,\n"}
  input: "k\na\nb\nc\n"
  valid: {v: ["1", none, none], _flags: ["", known, known]}
- name: a lookup never overwrites a column
  contract: "{tables: {t: t.csv}, steps: [{lookup: {table: t, by: k, take: v}}]}"
  files: {t.csv: "k,v\na,1\n"}
  input: "k,v\na,2\n"
  exit: 2
  says: [there is a column v already]
- name: a column that the other table lacks is named with that table
  contract: "{tables: {rates: t.csv}, steps: [{lookup: {table: rates, by: k, take: rtae}}]}"
  files: {t.csv: "k,rate\na,1\n"}
  input: "k\na\n"
  exit: 2
  says: ["in the table rates, there is no column rtae; did you mean rate"]
- name: a lookup in an empty table is warned of
  contract: "{tables: {t: t.csv}, steps: [{lookup: {table: t, by: k, take: v, missing: keep, order_by: v}}]}"
  files: {t.csv: "k,v\n"}
  input: "k\na\n"
  valid: {v: [""]}
  says: [the table t has no rows]
- name: what is made of a sensitive column stays out of reasons and figures
  contract: |
    tables: {t: {from: t.csv, columns: {secret: {sensitive: true}}}}
    columns: {pin: {type: integer, sensitive: true}}
    steps:
      - {measure: max(pin), max: 5, level: warning}
      - {measure: count(pin), name: pins}
      - lookup: {table: t, by: pin, take: {again: pin, secret: secret, tier: tier}}
      - derive: {next: pin + 1, total: sum(pin) over ()}
      - rename: {next: following}
      - check: following + total < 0 and again = secret and tier = 'blue'
  files: {t.csv: "pin,secret,tier\n4815162342,hunter2,gold\n"}
  input: "pin\n4815162342\n"
  exit: 1
  checks: {pins: {figure: "1"}, measure_1: {level: warning}}
  says: [tier is 'gold']
  never_says: ["481516234", hunter2]
- name: dedupe without a key compares whole rows, nulls too
  contract: "{columns: {n: {type: decimal, scale: 1}}, steps: [{dedupe: true}]}"
  input: "n,tag\n1,\n1.0,\n1,a\n"
  valid: {tag: ["", a]}
- name: dedupe passes over a rejected copy
  contract: "{columns: {v: {type: integer, max: 5}}, steps: [{dedupe: {by: k, order_by: v desc}}]}"
  input: "k,v\na,1\na,9\na,2\n,1\n,1\n"
  valid: {v: ["2", "1", "1"]}
  rejected: {3: v.max}
- name: a rejecting step after dedupe is warned of
  contract: "steps: [{dedupe: k}, {check: k <> 'b'}]"
  input: "k\na\n"
  says: [can reject the one copy]
- name: every copy names another
  contract: "steps: [{unique: {by: k, keep: none}}]"
  input: "k\na\nb\na\n"
  rejects_hold: {_reasons: [k 'a' repeats line 4, k 'a' repeats line 2]}
- name: a window rejects only the row that it cannot work out
  contract: |
    columns: {g: {type: integer}, n: {type: integer}}
    steps: [{derive: {total: sum(10 div n) over (partition by g)}}]
  input: "g,n\n,1\n,0\nx,5\n,2\n"
  valid: {total: ["15", "15"]}
  rejected: {3: derive_1, 4: g.type}
- name: a window in when, and in fill
  contract: |
    columns: {n: {type: integer, fill: {expr: max(n)}}}
    steps: [{check: n < 0, when: n < avg(n)}]
  input: "n,k\n1,a\n5,b\n,c\n"
  valid: {n: ["5", "5"]}
- name: measures of shares, times and conditions
  contract: |
    columns: {day: {type: date}, rate: {type: float}}
    steps:
      - {measure: count_if(day is null) / count(*), max: 50%, name: gaps}
      - {measure: max(day), min: 2024-02-01, level: warning, name: newest}
      - {measure: "datediff(current_date, max(day)) > 1 + 1", name: old}
      - {measure: max(day) >= current_date - 1, level: warning, name: fresh, message: the feed is stale}
      - {measure: max(rate), min: 0.1, max: 0.1, name: rate}
  input: "day,rate\n2024-01-31,0.1\n,0.1\n"
  status: warned
  checks:
    gaps: {level: ok}
    newest: {level: warning, figure: "2024-01-31"}
    old: {level: ok}
    fresh: {level: warning, example: the feed is stale}
    rate: {level: ok}
- name: a measure that is null, or cannot be worked out, is an error
  contract: |
    columns: {n: {type: integer}}
    steps: [{measure: avg(n), name: mean}, {measure: count(*) / count(n), name: ratio}]
  input: "n,k\n,a\n"
  exit: 1
  checks: {mean: {level: error, figure: "null"}, ratio: {level: error}}
  says: [division by zero]
  absent: [valid.csv]
- name: a measure rejects a row that it cannot work out
  contract: "{columns: {n: {type: integer}}, steps: [{measure: sum(10 div n), min: 5, max: 5, name: tenths}]}"
  input: "n\n2\n0\nx\n"
  rejected: {3: tenths, 4: n.type}
- name: a measure of an input with no rows
  contract: "{steps: [{measure: count(*), min: 1, name: size}], gate: {allow_empty: true}}"
  input: "n\n"
  exit: 1
  checks: {size: {level: error, figure: "0"}}
- name: a distribution at its limit passes, and beyond it fails
  contract: |
    tables: {usual: usual.csv}
    columns: {day: {type: date}, n: {type: decimal, scale: 1}}
    steps:
      - {distribution: {column: tier, like: usual, max_distance: 0.25}, name: tiers}
      - {distribution: {column: day, like: usual, max_distance: 0.4}, name: days}
      - {distribution: {column: n, like: usual, max_distance: 0}, name: same}
  files: {usual.csv: "tier,day,n\na,2024-01-01,1\nb,2024-01-02,2\n"}
  input: "tier,day,n\na,2024-01-02,1.0\na,2024-01-02,2\na,2024-01-03,\nb,2024-01-03,\n"
  exit: 1
  checks: {tiers: {level: ok, figure: "0.25"}, days: {level: error, figure: "0.5"}, same: {level: ok}}
- name: a change is measured from the median, and an amount is no share
  contract: "{name: feed, columns: {n: {type: integer}}, steps: [{measure: sum(n), change_above: 5, level: warning, name: total}]}"
  runs:
    - {input: "n\n100\n", checks: {total: {level: not_evaluated}}}
    - {input: "n\n105\n", checks: {total: {level: ok}}}
    - {input: "n\n900\n", checks: {total: {level: warning}}, says: [more than 5 above 102.5]}
    - {input: "n\n101\n", checks: {total: {level: ok}}}
- name: a sensitive figure has no history to change from
  contract: "{columns: {n: {type: integer, sensitive: true}}, steps: [{measure: sum(n), change_above: 5%}]}"
  input: "n\n1\n"
  exit: 2
  says: [only counts are kept]
- name: dedupe remembers the copy that order_by kept
  contract: "{name: feed, steps: [{dedupe: {by: k, order_by: v desc, remember: forever}}]}"
  runs:
    - {input: "k,v\na,1\na,2\n", valid: {v: ["2"]}}
    - {input: "k,v\na,3\nb,4\nb,5\n", valid: {v: ["5"]}, rows: {dropped: 2}}
- name: a key of which no copy was kept is not remembered
  contract: "{name: feed, steps: [{unique: {by: k, keep: none, remember: 90d}}]}"
  runs:
    - {input: "k\na\na\nb\n", valid: {k: [b]}}
    - {input: "k\na\nb\n", valid: {k: [a]}, rejected: {3: unique_1}}
- name: a replayed row meets the copy that order_by kept
  contract: "{columns: {v: {type: integer}}, steps: [{dedupe: {by: k, order_by: v desc}}]}"
  runs:
    - {input: "k,v\na,1\na,two\nb,two\n", valid: {k: [a]}}
    - edit: {fixed.csv: [rejected.csv, ",two,", ",2,"]}
      command: replay c.yaml fixed.csv --valid second.csv --rejected rejected.csv
      valid_file: second.csv
      valid: {k: [b]}
      rows: {dropped: 1}
- name: order_by ranks the numbers in an untyped column by value
  contract: "{tables: {t: t.csv}, steps: [{dedupe: {by: k, order_by: v desc}}, {lookup: {table: t, by: k, take: price, order_by: version desc}}]}"
  files: {t.csv: "k,version,price\na,9,old\na,10,new\nb,2024-01-31,old\nb,2024-02-01,new\nc,,old\nc,-1,new\n"}
  input: "k,v\na,9\na,10\na,\nb,9007199254740992\nb,9007199254740993\nc,100\nc,0A1\n"
  valid: {v: ["10", "9007199254740993", "100"], price: [new, new, new]}
- name: get_json_object keeps every digit
  contract: "{columns: {j: json}, steps: [{derive: {a: \"get_json_object(j, '$.a')\"}}]}"
  file: in.jsonl
  input: |
    {"j": {"b": "\" 12345678901234567890", "a": 123456789012345678901234}}
    {"j": {"a": [-0.12345678901234567891, "12345678901234567890", 7]}}
    {"j": {"a": 7}}
  valid: {a: ["123456789012345678901234", '[-0.12345678901234567891,"12345678901234567890",7]', "7"]}
- name: a cast reads the input's marks, and refuses what reads in two ways
  contract: |
    read: {decimal: ',', thousands: '.'}
    steps: [{derive: {n: 'cast(text as decimal(10, 3))'}}]
  input: "text;tag\n2,5;a\n1.234,5;a\n2.5;a\n1.234;a\nx;a\n"
  valid: {n: ["2.500", "1234.500", "2.500"]}
  rejected: {5: derive_1, 6: derive_1}
  says: [may be a thousands mark, is not a decimal]
- name: a cast in a job reads the input's marks too
  contract: "{read: {decimal: ','}, steps: [{sql: select cast(text as double) as n from input}]}"
  input: "text;tag\n2,5;a\n"
  valid: {n: ["2.5"]}
- name: a table's faults do not show its copy of a sensitive key
  contract: |
    columns: {card: {sensitive: true}}
    tables: {known: {from: known.csv, columns: {card: {unique: true}}}}
    steps: [{exists: {table: known, by: card}}]
  input: "card\n4111\n"
  files: {known.csv: "card\n98765\n98765\n"}
  exit: 1
  says: ["known.csv:3: it fails card.unique"]
  never_says: ["98765"]
- name: the gate says what its share is of when a job has added rows
  contract: "{steps: [{sql: select * from input union all select * from input}, {check: n = '1'}]}"
  input: "n\n1\n2\n"
  command: run c.yaml in.csv --valid valid.csv --rejected rejected.csv --json
  exit: 1
  says: [100% of the rows read before a job added more]
- name: a table's keys are read with its own marks, plainly, or with ours
  contract: |
    read: {decimal: ',', thousands: '.'}
    columns: {k: {type: integer}}
    tables: {own: {from: own.csv, read: {decimal: ',', thousands: '.'}}, bare: bare.csv, stored: stored.jsonl}
    steps:
      - lookup: {table: own, by: k, take: {a: v}, missing: keep}
      - lookup: {table: bare, by: k, take: {b: v}, missing: keep}
      - lookup: {table: stored, by: k, take: {c: v}, missing: keep}
  input: "k;tag\n1;x\n1.000;x\n1234;x\n"
  files:
    own.csv: "k;v\n1.000;thousand\n"
    bare.csv: "k;v\n1000;thousand\n2.500;other\n"
    stored.jsonl: '{"k": 1.234, "v": "fraction"}'
  valid: {a: ["", thousand, ""], b: ["", thousand, ""], c: ["", "", ""]}
- name: a table's key that reads in two ways fails the run
  contract: |
    read: {decimal: ',', thousands: '.'}
    columns: {k: {type: integer}}
    tables: {known: known.csv}
    steps: [{exists: {table: known, by: k}}]
  input: "k;tag\n1;x\n"
  files: {known.csv: "k;v\n1.000;thousand\n"}
  exit: 1
  says: [give the table its own read]
- name: a misspelt key of a table of records does not pass every row
  contract: "{tables: {blocked: blocked.jsonl}, steps: [{absent: {table: blocked, by: {k: kk}}}]}"
  input: "k\na\n"
  files: {blocked.jsonl: '{"k": "a"}'}
  exit: 2
  says: [there is no column kk]
- name: a step does not read just one spelling of a key
  contract: "steps: [{drop: [password]}]"
  file: in.jsonl
  input: "{\"id\": 1, \"password\": \"a\"}\n{\"id\": 2, \"Password\": \"b\"}\n"
  exit: 2
  says: [password and Password, declare password under columns]
- name: a fill from a stored number takes no point for a thousands mark
  contract: |
    read: {decimal: ',', thousands: '.'}
    columns: {price: {type: decimal, scale: 3, fill: {expr: listed}}}
  file: in.jsonl
  input: "{\"listed\": 1.234}\n{\"listed\": \"1.234\"}\n{\"listed\": 12.5}\n"
  valid: {price: ["1.234", "1234.000", "12.500"]}
