"""The text of PDF, DOCX, HTML, text and Markdown files, in parts that can be cited."""

__all__ = ["markdown", "reading", "sections"]
