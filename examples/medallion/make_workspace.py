"""Writes the example's three lakehouses into a folder: `python make_workspace.py DIR`. It needs openpyxl."""

import csv
import random
import sys
from datetime import date, timedelta
from pathlib import Path

from openpyxl import Workbook

REGIONS = ("Americas", "Asia", "Europe")
CUSTOMERS = 30
ORDERS = 600
# The last orders are sent again in a second file: the first half changed, the second half cancelled.
CORRECTED = 40


def write_orders(file: Path, rows: list[list[object]]) -> None:
    with file.open("w", newline="") as text:
        csv.writer(text).writerows([["Order ID", "Customer ID", "Ordered On", "Amount", "Status", "Sent At"], *rows])


def make_workspace(root: Path) -> None:
    for name in ("Bronze", "Silver", "Gold"):
        # A `dbo` folder is what makes a lakehouse one with schemas.
        (root / f"{name}.Lakehouse/Tables/dbo").mkdir(parents=True, exist_ok=True)
        (root / f"{name}.Lakehouse/Files").mkdir(exist_ok=True)
    landing = root / "Bronze.Lakehouse/Files/landing"
    (landing / "orders").mkdir(parents=True, exist_ok=True)

    book = Workbook()
    book.active.append(["Customer ID", "Name", "Region"])
    for number in range(1, CUSTOMERS + 1):
        book.active.append([number, f"Customer {number}", REGIONS[number % len(REGIONS)]])
    book.save(landing / "customers.xlsx")

    dice = random.Random(7)

    def order(number: int, status: str, sent_at: str) -> list[object]:
        day = date(2026, 1, 1) + timedelta(days=number % 90)
        return [number, number % CUSTOMERS + 1, day, f"{dice.randrange(500, 50_000) / 100:.2f}", status, sent_at]

    write_orders(landing / "orders/2026-04-01.csv", [order(n, "paid", "2026-04-01") for n in range(ORDERS)])
    corrected = range(ORDERS - CORRECTED, ORDERS)
    statuses = ("paid" if n < ORDERS - CORRECTED // 2 else "cancelled" for n in corrected)
    rows = [order(n, status, "2026-04-02") for n, status in zip(corrected, statuses, strict=True)]
    write_orders(landing / "orders/2026-04-02.csv", rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    make_workspace(Path(sys.argv[1]))
