"""Streamlit puts the folder of its script on `sys.path`, so the script has one to itself."""
