"""The programs that assay is compared with."""
