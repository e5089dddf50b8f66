"""Whether Spark reads every value of every table in some folders: python spark_read.py CATALOG EXPORT"""

import sys
from pathlib import Path

from pyspark.sql import SparkSession

LOCAL = {"spark.driver.bindAddress": "127.0.0.1", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
LOCAL["spark.ui.showConsoleProgress"] = "false"

spark = SparkSession.builder.master("local[1]").config(map=LOCAL).getOrCreate()
spark.sparkContext.setLogLevel("OFF")
print("Spark", spark.version)
for root in map(Path, sys.argv[1:]):
    for folder in sorted({file.parent for file in root.glob("[a-z]*/**/*.parquet")}):
        try:
            table = spark.read.parquet(str(folder))
            print(f"{folder}: {len(table.collect())} rows of {table.schema.simpleString()}")
        except Exception as error:
            print(f"{folder}: REFUSED {str(error).splitlines()[0]}")
