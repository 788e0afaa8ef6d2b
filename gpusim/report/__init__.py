"""All presentation: text for rich, HTML pages, plots and timelines. Nothing here prints."""
