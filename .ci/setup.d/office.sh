# LibreOffice writes the .doc, .odt and PDF files that tests/files/test_documents.py reads.
apt_install libreoffice-writer
