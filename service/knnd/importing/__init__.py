"""Files to points. A row passes through the steps in the order of their names, and `opening` starts them.

1. `step1_decode`: bytes to text. Unpacks gzip, and rewrites a workbook or a JSON array as lines.
2. `step2_parse`: text, Parquet or .npy to a `Source` of columns.
3. `step3_roles`: which column is a feature, the label, the id or metadata.
4. `step4_vectors`: reads every row, and makes the features a matrix.
5. `step5_metadata`: the other columns to ids and JSON objects.
6. `step6_notes`: what a person should check.
"""
