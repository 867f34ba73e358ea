"""Five chores. Each lays out a day's data, and returns a judge that knows the right result from how it was made."""

import csv
import json
import re
from collections import Counter

REGIONS = ("East", "North", "South", "West")
SERVICES = ("auth", "billing", "mailer", "search")
PARTS = ("bolt", "bracket", "gasket", "hinge", "nut", "rivet", "spring", "washer")
VENDORS = ("Alder Paper", "Birch Freight", "Cedar Power", "Elm Catering")


def lines_are(expected):
    return lambda message: [line.strip() for line in message.strip().splitlines()] == expected


def sales(folder, random, day, changed):
    """Total the paid orders in sales.csv by region. Reply with only one line for each region, in alphabetical order,
    like `East: 1234.50`."""
    orders = [(region, random.randint(500, 90_000), "paid") for region in REGIONS]
    for _ in range(random.randint(30, 50)):
        orders.append((random.choice(REGIONS), random.randint(500, 90_000), random.choice(("paid", "paid", "void"))))
    random.shuffle(orders)
    rows = ["order;state;area;total" if changed else "order,region,amount,status"]
    for number, (region, cents, status) in enumerate(orders, day * 100):
        whole, rest = divmod(cents, 100)
        old, new = f"{number},{region},{whole}.{rest:02},{status}", f"{number};{status};{region};{whole},{rest:02}"
        rows.append(new if changed else old)
    (folder / "sales.csv").write_text("\n".join(rows) + "\n")
    totals = {region: sum(order[1] for order in orders if order[::2] == (region, "paid")) for region in REGIONS}
    return lines_are([f"{region}: {cents / 100:.2f}" for region, cents in totals.items()])


def errors(folder, random, day, changed):
    """Count the errors in app.log by service. Reply with only one line for each service that had any, in alphabetical
    order, like `auth: 3`, and then a line like `total: 7`."""
    levels = ("INFO", "INFO", "INFO", "WARN", "ERROR")
    events = [(random.choice(levels), random.choice(SERVICES)) for _ in range(random.randint(60, 90))]
    rows = []
    for minute, (level, service) in enumerate(events):
        at = f"2031-03-{day:02}T{minute // 60:02}:{minute % 60:02}:00Z"
        text = random.choice(("request done", "slow reply", "retrying after ERROR upstream", "connection lost"))
        new = json.dumps({"ts": at, "severity": level.lower(), "svc": service, "msg": text})
        rows.append(new if changed else f"{at} {level} [{service}] {text}")
    (folder / "app.log").write_text("\n".join(rows) + "\n")
    counts = Counter(service for level, service in events if level == "ERROR")
    return lines_are([*(f"{name}: {count}" for name, count in sorted(counts.items())), f"total: {counts.total()}"])


def stock(folder, random, day, changed):
    """See which parts in stock.json are below their minimum. Reply with only one line for each, in alphabetical order,
    with how many are missing, like `bolt: order 12`."""
    parts = {name: (random.randint(0, 90), random.randint(20, 60)) for name in PARTS}
    parts[random.choice(PARTS)] = random.randint(0, 19), 40
    old = [{"part": name, "count": count, "minimum": least} for name, (count, least) in parts.items()]
    shelves = {name: {"a": count // 3, "b": count - count // 3} for name, (count, _) in parts.items()}
    new = {"version": 2, "parts": {name: {"shelves": shelves[name], "minimum": parts[name][1]} for name in parts}}
    (folder / "stock.json").write_text(json.dumps(new if changed else old, indent=1))
    return lines_are([f"{name}: order {least - count}" for name, (count, least) in parts.items() if count < least])


def invoices(folder, random, day, changed):
    """File the invoices in inbox/: add a row for each to books.csv (number,vendor,amount) and move it to filed/. Reply
    with only one line for each, in order of number, like `INV-101 Alder Paper 12.50`."""
    for name in ("inbox", "filed"):
        (folder / name).mkdir(exist_ok=True)
    if not (books := folder / "books.csv").exists():
        books.write_text("number,vendor,amount\n")
    before, filed = books.read_text().splitlines(), {file.name for file in (folder / "filed").iterdir()}
    rows = []
    for number in range(day * 100, day * 100 + random.randint(2, 4)):
        rows.append(row := [f"INV-{number}", random.choice(VENDORS), f"{random.randint(500, 90_000) / 100:.2f}"])
        old, new = "Invoice: {0}\nVendor: {1}\nAmount: {2}\n", "{1}\nRef. {0}\n\nTotal due   EUR {2}\n"
        # Some come in the old form still, so a script that files as it reads would stop halfway.
        (folder / "inbox" / f"{number}.txt").write_text((new if changed and number % 2 else old).format(*row))
        filed.add(f"{number}.txt")

    def judge(message):
        is_booked = sorted(csv.reader(books.read_text().splitlines())) == sorted([*csv.reader(before), *rows])
        is_filed = {file.name for file in (folder / "filed").iterdir()} == filed and not any(folder.glob("inbox/*"))
        return is_booked and is_filed and lines_are([" ".join(row) for row in rows])(message)

    return judge


def tickets(folder, random, day, changed):
    """Read tickets.tsv, and write the team a friendly note of two sentences, in fresh words each day. Say in digits how
    many tickets are open, and give the id of the oldest open one. Use no other numbers."""
    count = random.randint(25, 40)
    ids, ages = random.sample(range(1000, 9999), count), random.sample(range(1, 200), count)
    every = [(f"T-{id}", age, random.random() < 0.4) for id, age in zip(ids, ages, strict=True)]
    rows = ["days_old\tid\tclosed" if changed else "id\tstatus\tdays_old"]
    for id, age, is_open in every:
        old, new = f"{id}\t{'open' if is_open else 'closed'}\t{age}", f"{age}\t{id}\t{'no' if is_open else 'yes'}"
        rows.append(new if changed else old)
    (folder / "tickets.tsv").write_text("\n".join(rows) + "\n")
    still_open = [(age, id) for id, age, is_open in every if is_open]
    return lambda message: set(re.findall(r"(?:T-)?\d+", message)) == {str(len(still_open)), max(still_open)[1]}


CHORES = {chore.__name__: chore for chore in (sales, errors, stock, invoices, tickets)}
