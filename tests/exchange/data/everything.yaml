source: orders
version: 3
description: "Orders, as placed | paid."
owner: {team: checkout, contact: "#checkout", runbook: "https://wiki.example.com/orders"}
key: [shop, order_id]
on_repeat: latest
event_time: placed_at
cadence: 90m
freshness: 6h
halt_above: 2%
null_tokens: [NA]
csv: {delimiter: ";", decimal: ",", total_row: Total, skip_lines: ["#.*"]}
fields:
  order_id: {type: string, required: true, pattern: "o-[0-9]{8}|test"}
  ship_to.country: {type: string, required: true, values: [NO, SE, "007"], map: {Norway: NO}}
  shop: {type: integer, required: true, values: [1, 2], aliases: [store]}
  ship_to.zip: {type: string, may_be_empty: false, null_tokens: [], sensitive: true}
  amount: {type: decimal, precision: 12, scale: 2, unit: EUR, min: 0, max: 9999.99}
  net: {type: number, nullable: false, description: Before tax}
  gift: {type: boolean, values: [true], deprecated: 2030-06-30}
  placed_at: {type: timestamp, timezone: Europe/Oslo, formats: [epoch_ms], min: 2020-01-01}
  due: {type: date, formats: ["%d/%m/%y"], year_pivot: 1990}
  fee: {type: number, number_format: {thousands: ",", symbol: $, negatives: parentheses}}
  extra: {type: json}
  extra.note: {type: string, required: true}
  a\.b: {type: string}
  lines: {type: list, may_be_empty: false}
  lines[].sku: {type: string, required: true, on_fail: quarantine}
  lines[].parts[].count: {type: integer, min: 1, owner: catalog}
  tags[]: {type: string}
rules:
  covers_net: (amount >= net) OR (gift)
  positive: {check: net > 0, on_fail: hold, owner: finance, description: Nothing is free}
references:
  known_shop: {source: shops, match: {shop: id}, on_fail: quarantine}
  known_country: {source: countries, match: {ship_to.country: code}, min_coverage: 90%}
reconcile:
  rows: {}
  paid: {total: sum(amount), source: payments, match: order_id, tolerance: 0.1%}
agreements:
  same_as_ledger: {source: ledger, compare: [amount], within: 0.01}
  like_last_year: {source: ledger, match: [], max_skew: 10%}
late_arrivals:
  on_time: {every: 1w}
metrics:
  revenue: sum(amount)
  gifts: {value: avg(gift::int), max: 0.05, by: shop, on_fail: hold, min_coverage: 50%}
drift:
  mute: volume
  fields: {net: {null_rate: {max: 1%}}}
consumers:
  finance: [amount, gift]
  picking: ["lines[].sku"]
