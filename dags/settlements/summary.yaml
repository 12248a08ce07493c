asset:
  id: mart.settlements_summary
  owner: finance-data
  schedule: "0 6 * * *"
  partitioning: {grain: day}
  store: warehouse/settlements_summary
  consumers: [daily_cash_report]
  sql: |
    select count(*) as orders, count(settlements.order_id) as settled, sum(settlements.amount) as settled_amount
    from orders left join settlements on settlements.order_id = orders.id
dependencies:
  - name: orders
    conn_id: shop
    table: orders
    partition_column: dt
    control: select dt as partition_key, state, version, row_count from loads where name = 'orders' and dt = :partition
  - name: settlements
    conn_id: shop
    table: settlements
    partition_column: dt
    control: select dt as partition_key, state, version, row_count from loads where name = 'settlements' and dt = :partition
quality_gates:
  hard:
    - {name: every_order_once, dimension: consistency, expression: "sum(orders) = orders.row_count"}
    - name: amounts_reconcile
      dimension: consistency
      expression: abs(sum(settled_amount) - sum(settlements.amount)) < 0.01
