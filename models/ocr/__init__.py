"""Text on screen, with the PP-OCR models that come in RapidOCR's package."""
