# A file system with reflinks, which a test makes in an image file.
apt_install xfsprogs
