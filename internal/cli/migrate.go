package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/soapgate/soapgate/internal/server"
	"github.com/soapgate/soapgate/storage"
)

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create the database's tables, or bring them up to date",
		Long: `Apply the migrations that the database lacks, and end. serve does the same when
it starts; this is for doing it as a step of its own. It is safe to repeat.`,
		Example: "  soapgate migrate --config /etc/soapgate/soapgate.yaml",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	var file configFile
	file.register(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := file.load()
		if err != nil {
			return err
		}
		store, err := server.OpenStore(cmd.Context(), c)
		if errors.Is(err, storage.ErrInUse) {
			return fmt.Errorf("a gateway is running on the SQLite database in %s; stop it first", c.DataDir)
		} else if err != nil {
			return err
		}
		database := "The Postgres database"
		if c.Database == "" {
			database = "The SQLite database in " + c.DataDir
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is at schema version %d.\n", database, store.SchemaVersion())
		return store.Close()
	}
	return cmd
}
