"""Draw the manual's diagrams of boxes and arrows.

python docs/scripts/diagrams.py
"""

from drawing import BLUE, GREEN, GREY, INK, ORANGE, RED, arrow, figure, save
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch


class Board:
    """A whiteboard that is 100 units wide."""

    def __init__(self, height):
        self.figure = figure(height * 0.085)
        self.axes = self.figure.subplots()
        self.axes.set(xlim=(0, 100), ylim=(0, height))
        self.axes.set_axis_off()

    def frame(self, x, y, width, height, colour=BLUE):
        corner, fill = (x - width / 2, y - height / 2), to_rgba(colour, 0.1)
        self.axes.add_patch(FancyBboxPatch(corner, width, height, "round,pad=0,rounding_size=1", fc=fill, ec=colour))

    def box(self, x, y, title, text="", width=16, height=11, colour=BLUE):
        self.frame(x, y, width, height, colour)
        self.axes.text(x, y + height / 2 - 2.6 if text else y, title, ha="center", va="center", weight="bold")
        self.text(x, y - 1.8, text)

    def text(self, x, y, words, align="center", colour=INK):
        self.axes.text(x, y, words, ha=align, va="center", size=9, color=colour)

    def arrow(self, *points, **options):
        if len(points) > 2:
            self.axes.plot(*zip(*points[:-1], strict=True), color=options.get("colour", INK), lw=1)
        arrow(self.axes, *points[-2:], **options)

    def row(self, y, boxes, height=11):
        """Five boxes, each of which leads to the next."""
        for place, (title, text, colour) in enumerate(boxes):
            x = 9 + 20.5 * place
            self.box(x, y, title, text, 17, height, colour)
            if place:
                self.arrow((x - 12, y), (x - 8.5, y))


def loop():
    board = Board(22)
    steps = [
        ("Rig", "the pore and\nits amplifier", GREY),
        ("Detector", "Is a molecule\nin the pore?", BLUE),
        ("Classifier", "Which kind\nis it?", BLUE),
        ("Program", "Keep, hold, ramp\nor eject it?", GREEN),
        ("Gate", "Is that voltage\nin the limits?", RED),
    ]
    board.row(15.5, steps)
    board.arrow((91, 10), (91, 4.5), (9, 4.5), (9, 10))
    board.text(50, 2.2, "the new voltage, while the molecule is still in the pore")
    save(board.figure, "loop.png")


def processes():
    board = Board(40)
    board.box(9, 31, "Rig", "current in,\nvoltage out", colour=GREY)
    board.box(37, 31, "Loop", "detects, decides,\ndrives the output", 20)
    board.box(37, 7, "Supervisor", "watches the loop", 20, 9, RED)
    board.box(69, 31, "Main process", "records, and\ntakes commands", 20)
    board.box(93, 31, "Disk", width=12, height=7, colour=GREY)
    board.box(69, 7, "Clients", "monitor, ctl, scripts", 20, 9, GREEN)
    board.arrow((17, 31), (27, 31), style="<|-|>")
    board.arrow((47, 33), (59, 33))
    board.text(53, 35, "signal")
    board.arrow((59, 29), (47, 29))
    board.text(53, 27, "commands")
    board.arrow((79, 31), (87, 31))
    board.arrow((37, 25.5), (37, 11.5))
    board.text(38, 18.5, "heartbeat", "left")
    board.arrow((69, 25.5), (69, 11.5), style="<|-|>")
    board.text(70, 18.5, "ZeroMQ", "left")
    board.arrow((27, 7), (9, 7), (9, 25.5), colour=RED)
    board.text(10, 11, "0 V, if the loop\ndies or hangs", "left", RED)
    save(board.figure, "processes.png")


def wiring():
    board = Board(44)
    for x, name in ((17, "Axopatch 200B"), (83, "NI card")):
        board.frame(x, 22, 30, 42, GREY)
        board.axes.text(x, 39.5, name, ha="center", va="center", weight="bold")
    cables = [
        ("SCALED OUTPUT", "current_channel", "ai0"),
        ("EXT. COMMAND", "command_channel", "ao0"),
        ("GAIN telegraph", "gain_telegraph", "ai1"),
        ("filter telegraph", "filter_telegraph", "optional"),
        ("mode telegraph", "mode_telegraph", "optional"),
        ("10 Vm", "voltage_channel", "optional"),
        ("DATA NOT VALID", "reset_channel", "optional"),
    ]
    for place, (socket, key, channel) in enumerate(cables):
        y, colour = 34.5 - 5 * place, {"ao0": RED, "optional": GREY}.get(channel, BLUE)
        board.text(31, y, socket, "right")
        board.text(69, y, channel, "left")
        board.axes.text(50, y + 0.6, key, ha="center", va="bottom", size=9, family="monospace", color=colour)
        style = "<|-" if channel == "ao0" else "-|>"
        board.arrow((32, y), (68, y), style=style, colour=colour, ls=":" if channel == "optional" else "-")
    save(board.figure, "wiring.png")


def detector_states():
    board = Board(50)
    places = {
        "learning": (8, 31, GREY),
        "open": (37, 31, GREEN),
        "blocked": (68, 31, BLUE),
        "clogged": (92, 31, ORANGE),
        "absent": (8, 6, ORANGE),
        "settling": (52.5, 6, GREY),
        "railed": (92, 6, RED),
    }
    for name, (x, y, colour) in places.items():
        board.box(x, y, name, width=35 if name == "settling" else 12, height=7, colour=colour)
    changes = [
        (((14, 32.5), (31, 32.5)), (22.5, 34.5), "a level is found"),
        (((31, 29.5), (14, 29.5)), (22.5, 26.5), "the current rises\nand stays up"),
        (((43, 32.5), (62, 32.5)), (52.5, 34.5), "the current leaves"),
        (((62, 29.5), (43, 29.5)), (52.5, 26.5), "it returns, or is\na new baseline"),
        (((74, 31), (86, 31)), (80, 34.3), "it stands\nstill"),
        (((92, 34.5), (92, 45), (37, 45), (37, 34.5)), (64, 47), "the current returns"),
        (((8, 27.5), (8, 9.5)), (14, 17), "no current"),
        (((36.5, 27.5), (36.5, 9.5)), (30, 17), "the voltage\nchanges"),
        (((68.5, 27.5), (68.5, 9.5)), (79, 17), "a pulse, a reversal\nor 0 mV"),
        (((39.5, 9.5), (39.5, 27.5)), (52.5, 14), "the transient is over"),
        (((65.5, 9.5), (65.5, 27.5)), (0, 0), ""),
        (((14, 7.5), (35, 7.5)), (24.5, 9.5), "a pore inserts"),
        (((35, 4.5), (14, 4.5)), (24.5, 2.5), "no current"),
        (((70, 7.5), (86, 7.5)), (78, 9.5), "it stays clipped"),
        (((86, 4.5), (70, 4.5)), (78, 2.5), "it comes back"),
    ]
    for points, place, words in changes:
        board.arrow(*points)
        board.text(*place, words)
    save(board.figure, "detector-states.png")


def paper_method():
    board = Board(15)
    steps = [
        ("Look", "the first 100 ms\nof the blockade", GREY),
        ("Levels", "50 bins\nof current", BLUE),
        ("HMM", "fitted to this\nmolecule alone", BLUE),
        ("Features", "150 numbers\nfrom the fit", BLUE),
        ("SVM", "a label and\na confidence", GREEN),
    ]
    board.row(7.5, steps)
    save(board.figure, "paper-method.png")


if __name__ == "__main__":
    for draw in (loop, processes, wiring, detector_states, paper_method):
        draw()
