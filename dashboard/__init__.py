"""The dashboard. `views` draws the pages; the modules beside it work out what they show."""
