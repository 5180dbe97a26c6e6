# ${SOAPGATE_TEST_UNSET} in a comment is no reference.
listen: ${SOAPGATE_TEST_SECRET}
data_dir: ${SOAPGATE_TEST_EMPTY}
database: postgres://me:${SOAPGATE_TEST_SECRET}@localhost:port/db
public_url: ${HOST:-localhost}
admin:
  token: ${SOAPGATE_TEST_UNSET}
