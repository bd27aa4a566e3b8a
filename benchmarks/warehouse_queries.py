"""Twenty queries such as an analyst would ask. Each gives groups and one figure for each, in DuckDB's SQL."""

# ruff: noqa: E501 (a query reads best on one line)

BERKA = {
    "accounts by region": "select A3, count(*) from account join district on district_id = A1 group by 1",
    "mean loan by region": "select A3, avg(amount) from loan join account using (account_id) join district on district_id = A1 group by 1",
    "bad loans by statement frequency": "select frequency, avg((status in ('B', 'D'))::int) from loan join account using (account_id) group by 1",
    "lending by year of opening": "select year(account.date), sum(amount) from loan join account using (account_id) group by 1",
    "cards by type and frequency": "select card.type, frequency, count(*) from card join disp using (disp_id) join account using (account_id) group by 1, 2",
    "clients by role and home district": "select type, client.district_id = account.district_id, count(*) from client join disp using (client_id) join account using (account_id) group by 1, 2",
    "standing orders by purpose and loan": 'select k_symbol, loan_id is not null, sum("order".amount) from "order" left join loan using (account_id) group by 1, 2',
    "turnover by month and direction": "select month(trans.date), type, sum(amount) from trans join account using (account_id) group by 1, 2",
    "mean balance by region": "select A3, avg(balance) from trans join account using (account_id) join district on district_id = A1 group by 1",
    "mean payment by operation and card": "select operation, card_id is not null, avg(amount) from trans join disp using (account_id) left join card using (disp_id) where disp.type = 'OWNER' group by 1, 2",
}
FLIGHTS = {
    "flights by airline": "select name, count(*) from flights join airlines using (carrier) group by 1",
    "mean delay by airline": "select name, avg(dep_delay) from flights join airlines using (carrier) group by 1",
    "flights by time zone": "select tzone, count(*) from flights join airports on dest = faa group by 1",
    "mean air time by airport": "select name, avg(air_time) from flights join airports on dest = faa group by 1",
    "seats by origin and month": "select origin, month, sum(seats) from flights join planes using (tailnum) group by 1, 2",
    "mean distance by engine": "select engine, avg(distance) from flights join planes using (tailnum) where engine like 'Turbo-%' group by 1",
    "flights by airline and decade built": "select carrier, planes.year // 10, count(*) from flights join planes using (tailnum) group by 1, 2",
    "mean delay by visibility": "select visib >= 10, visib < 3, avg(dep_delay) from flights join weather using (origin, time_hour) group by 1, 2",
    "cancellations by rain": "select precip > 0, avg((dep_time is null)::int) from flights join weather using (origin, time_hour) group by 1",
    "flights by temperature": "select floor(temp / 20), origin, count(*) from flights join weather using (origin, time_hour) group by 1, 2",
}
