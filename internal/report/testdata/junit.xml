<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="set" tests="4" failures="1" errors="0" skipped="2">
    <testcase name="fine" classname="set">
      <system-out>overlay.yaml:2:1: warning: 100% unset; export it [variable-unset]&#xA;</system-out>
    </testcase>
    <testcase name="known" classname="set">
      <skipped message="an old fault"></skipped>
      <system-out>data/set/known/compose.yaml:4:7: error: an old fault; write 80 [port-published]&#xA;</system-out>
    </testcase>
    <testcase name="my shop" classname="set">
      <failure message="a new fault" type="port-published">data/set/my shop/compose.yaml:4:7: error: a new fault; write 80 [port-published]&#xA;</failure>
    </testcase>
    <testcase name="waiting" classname="set">
      <skipped message="it must be built"></skipped>
      <system-out>data/set/waiting/Dockerfile: unchecked: it must be built; build it [build-needed]&#xA;</system-out>
    </testcase>
    <system-out>Moved the pin of redis:7&#xA;  from library/redis@sha256:aa&#xA;  to   library/redis@sha256:bb&#xA;</system-out>
  </testsuite>
</testsuites>
