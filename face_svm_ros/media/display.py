"""A preview window. It uses Tk because the headless build of OpenCV has no GUI."""

import cv2

from face_svm_ros.errors import InputError
from face_svm_ros.vision.tile import Pixels

_MAX_SCREEN_FRACTION = 0.9


class Display:
    """A window that shows one image at a time. Use it only from the thread that created it."""

    def __init__(self, title: str = "face-svm") -> None:
        try:
            import tkinter  # Linux distributions package it separately from Python
        except ImportError as error:
            raise InputError("a window needs Tk: install python3-tk") from error
        try:
            self._root = tkinter.Tk()
        except tkinter.TclError as error:
            raise InputError(f"cannot open a window: {error}") from error
        self.closed = False  # set by the close button, Escape or Q
        self._root.title(title)
        self._root.resizable(False, False)
        self._photo_image = tkinter.PhotoImage(master=self._root)
        tkinter.Label(self._root, image=self._photo_image, borderwidth=0).pack()
        self._root.protocol("WM_DELETE_WINDOW", self.close)
        for key in ("<Escape>", "q"):
            self._root.bind(key, lambda _: self.close())

    def show(self, image: Pixels) -> None:
        """Show a BGR image, downscaled if it does not fit on the screen."""
        if self.closed:
            return
        height, width = image.shape[:2]
        ratios = self._root.winfo_screenheight() / height, self._root.winfo_screenwidth() / width
        if (scale := _MAX_SCREEN_FRACTION * min(ratios)) < 1:
            image = cv2.resize(image, (max(1, int(width * scale)), max(1, int(height * scale))))
        data = cv2.imencode(".ppm", image)[1].tobytes()
        self._photo_image.configure(data=data, width=image.shape[1], height=image.shape[0])
        self._root.update()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._root.destroy()
