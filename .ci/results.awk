# Reads go test -v, which alone tells why a test was skipped. Prints each package's result and
# each skip, and the rest only for a package that failed. With each=1 it also prints each test's result.
/^=== (RUN|PAUSE)|^\?|^PASS$/ { next }
/SKIPPED / || each && /^--- / { print; fflush(); next }
/^ok / { print; fflush(); held = 0; next }
/^FAIL\t/ { flush(); print; fflush(); next }
!/^ *--- PASS/ { lines[held++] = $0 }
END { flush() }

function flush(i) {
  for (i = 0; i < held; i++) print lines[i]
  held = 0
}
