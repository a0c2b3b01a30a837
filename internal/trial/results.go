package trial

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/gym-prepare/gym/internal/episode"
)

const (
	// resultsArchive and rewardCopy are what packResults writes.
	resultsArchive = "results.tar.gz"
	rewardCopy     = "reward"
)

// results is what a verifier left.
type results struct {
	// rewardFile is the name of the file that counts, or empty if there is none.
	rewardFile string
	reward     []byte
	output     outputScanner
}

// packResults returns a script that packs the reward and /logs for one
// download. The reward comes first, since it is needed and the logs are not.
func packResults(b *box) string {
	reward := b.ownFile(rewardCopy)
	return inTurn(
		"mkdir -p "+quote(b.tempDir()),
		"rm -rf "+quote(reward, b.ownFile(resultsArchive)),
		fmt.Sprintf("for name in %s %s; do", rewardJSON, rewardText),
		fmt.Sprintf(`  [ -f %s/"$name" ] || continue`, episode.VerifierLogsDir),
		fmt.Sprintf(`  head -c %d %s/"$name" >%s`, maxReward+1, episode.VerifierLogsDir, quote(reward)),
		`  copied=$?`,
		"  "+report(factReward, "$name"),
		`  [ "$copied" = 0 ] || exit`,
		"  break",
		"done",
		"touch "+quote(reward),
		packInto(b.ownFile(resultsArchive), "-C / "+quote(reward[1:], episode.LogsDir[1:])),
	)
}

// fetchResults downloads what packResults made, and keeps the logs in a folder of the episode's.
func (p *play) fetchResults(ctx context.Context, b *box, folder, rewardFile string) (results, error) {
	var found results
	if rewardFile == rewardJSON || rewardFile == rewardText {
		found.rewardFile = rewardFile
	}
	hasReward := false
	err := p.readArchive(ctx, b, b.ownFile(resultsArchive), func(header *tar.Header, content io.Reader) error {
		if !hasReward && "/"+header.Name == b.ownFile(rewardCopy) {
			var err error
			found.reward, err = io.ReadAll(io.LimitReader(content, maxReward+1))
			hasReward = err == nil
			return err
		}
		if "/"+header.Name == verifierLog {
			return p.keepLog(folder, header, content, &found.output)
		}
		return p.keepLog(folder, header, content, io.Discard)
	})
	switch {
	case hasReward && err != nil:
		p.logs.append(setupLog, "Not all of /logs was kept: "+p.clean.line(err.Error())+"\n")
	case err != nil:
		return found, fmt.Errorf("downloading the reward from %s: %w", b.label(), err)
	case !hasReward:
		return found, fmt.Errorf("the reward could not be packed in %s", b.label())
	}
	return found, nil
}

// keepAgentLogs keeps the solution's output, which a separate verifier's /logs does not have.
func (p *play) keepAgentLogs(ctx context.Context, t *turn) error {
	if p.logs == nil {
		return nil
	}
	b := p.main()
	b.makeTempDir()
	file := b.ownFile(resultsArchive)
	if _, err := b.asRoot(ctx, packInto(file, "-C / "+episode.AgentLogsDir[1:])); err != nil {
		return err
	}
	// No verdict depends on these logs.
	_ = p.readArchive(ctx, b, file, func(header *tar.Header, content io.Reader) error {
		return p.keepLog(t.logs, header, content, io.Discard)
	})
	return nil
}

// keepLog keeps an entry of an archive if it is a regular file below /logs.
func (p *play) keepLog(folder string, header *tar.Header, content io.Reader, also io.Writer) error {
	name := path.Clean("/" + header.Name)
	if header.Typeflag != tar.TypeReg || !strings.HasPrefix(name, episode.LogsDir+"/") {
		return nil
	}
	return p.logs.keep(p.clean, path.Join(folder, name), content, middleOf(header.Size), also)
}
