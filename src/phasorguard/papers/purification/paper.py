"""What the purification paper reports, on its own private data and a GPU."""

CLASS_COUNTS = (594, 624, 666, 584)
PMUS = 41
CONDITIONS = {
    "clean": "Original",
    "fgsm": "FGSM",
    "pgd": "PGD",
    "bim": "BIM",
    "deepfool": "DeepFool",
    "cw": "C&W",
}
NAMES = {
    "none": "No purification",
    "squeeze": "Feature squeezing",
    "lowpass": "Low-pass filter",
    "svd": "SVD",
    "participation": "Event decomposition",
    "diffusion": "Diffusion",
    "unet": "Diffusion with the narrow U-Net",
    "untuned": "Diffusion at the paper's T = 20, T* = 4, S = 3",
}
TABLE_I = {
    "none": (96.7, 51.3, 38.1, 42.2, 51.2, 8.5),
    "squeeze": (95.1, 60.5, 57.4, 86.8, 89.1, 41.7),
    "lowpass": (96.4, 64.9, 60.4, 92.7, 94.1, 42.4),
    "svd": (95.0, 82.6, 83.8, 92.8, 92.9, 80.1),
    "participation": (96.7, 63.2, 58.0, 94.4, 96.2, 38.2),
    "diffusion": (96.1, 92.7, 92.8, 94.9, 95.0, 91.4),
}
TIMED_PMUS = (40, 80, 120, 160)
TABLE_II_MS = {
    "squeeze": ("1", "2", "3", "4"),
    "lowpass": ("<1", "1", "2", "3"),
    "svd": ("12", "27", "45", "76"),
    "participation": ("37", "85", "130", "178"),
    "diffusion": ("18", "24", "29", "34"),
}
