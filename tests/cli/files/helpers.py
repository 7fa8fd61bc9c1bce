"""A small table, ways to save it, and the direct sum that shows what was read."""

import io
import zipfile

import numpy as np

NAMES = ["price", "Größe", "count"]
VALUES = np.array([[1234.5, 0.25, 1200], [-17.25, 1.5, 3], [99, 2.75, 45000], [5.5, 0.125, 7]])
CLEAN = "price,Größe,count\n1234.5,0.25,1200\n-17.25,1.5,3\n99,2.75,45000\n5.5,0.125,7\n"
BODY = CLEAN.split("\n", 1)[1]


class Pipe(io.RawIOBase):
    """Delivers a few bytes at a time, and cannot seek."""

    def __init__(self, content, step):
        self.content, self.step = io.BytesIO(content), step

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[: self.step])


def direct_mmd2(x, y, sigma):
    x, y = (np.array(rows, float).reshape(len(rows), -1) for rows in (x, y))

    def mean(a, b):
        return np.exp(-((a[:, None] - b) ** 2).sum(axis=2) / (2 * sigma**2)).mean()

    return mean(x, x) + mean(y, y) - 2 * mean(x, y)


def saved(save, *args, **kwargs):
    stream = io.BytesIO()
    save(stream, *args, **kwargs)
    return stream.getvalue()


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(**sheets):
    import openpyxl

    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)
