"""The zeep client. The commands are described in client.go."""

import sys
import traceback
from typing import Any

import zeep  # type: ignore[import-not-found,import-untyped,unused-ignore]


class Driver:
    """Holds the port that the last "open" chose."""

    port: Any = None

    def execute(self, command: str, *args: str) -> list[str]:
        """Run one command and return the fields of its answer."""
        if command == "open":
            self.port = zeep.Client(args[0]).bind("OrderService", args[1])
        elif command == "place":
            self.port.Place(Number=args[0], Note=args[1])
        elif command == "quote":
            reply = self.port.Quote(Number=args[0], Note=args[1])
            return ["ok", reply.Number, reply.Offer]
        elif command != "close":
            raise ValueError(f"unknown command {command}")
        return ["ok"]


def main() -> None:
    """Answer each line of standard input."""
    driver = Driver()
    for line in sys.stdin:
        try:
            answer = driver.execute(*line.rstrip("\n").split("\t"))
        except zeep.exceptions.Fault as fault:
            part = ""
            if fault.detail is not None:
                part = fault.detail.findtext(".//{urn:example:orders:types}Part", "")
            answer = ["fault", fault.message, part]
        except (zeep.exceptions.Error, OSError) as error:
            traceback.print_exc()
            answer = ["error", repr(error)]
        print("\t".join(answer).replace("\n", " "), flush=True)


if __name__ == "__main__":
    main()
